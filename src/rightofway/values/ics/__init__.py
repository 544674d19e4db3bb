"""iCalendar files. Import these modules where they are used, since `icalendar` loads slowly."""
