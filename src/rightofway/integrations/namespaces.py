"""Maps the namespaces and keys of a framework's store to memory's subjects and slots, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from urllib.parse import quote, unquote

from rightofway.protocol.memory import canonical_name
from rightofway.values.errors import InvalidValueError

Namespace = tuple[str, ...]

SUBJECT_LABEL = "{subject}"


def _escaped(text: str) -> str:
    """A label or key as part of a name. Two that differ never get the same name."""
    is_plain = text.isprintable() and text == canonical_name(text).strip()
    return text if is_plain and "/" not in text and "%" not in text else quote(text, safe="")


def _path(labels: Sequence[str]) -> str:
    return "/".join(map(_escaped, labels))


def _may_match(pattern: Namespace, labels: Sequence[str]) -> bool:
    return all(own in (SUBJECT_LABEL, label) for own, label in zip(pattern, labels, strict=False))


def _subject(pattern: Namespace, labels: Sequence[str]) -> str | None:
    """The subject that the labels name. None if they stop short of it."""
    if SUBJECT_LABEL not in pattern:
        return _path(pattern)
    position = pattern.index(SUBJECT_LABEL)
    return canonical_name(labels[position]) if position < len(labels) else None


class Namespaces:
    """The prefixes that are refereed. The first that matches a namespace counts."""

    def __init__(self, patterns: Sequence[Namespace] | Mapping[Namespace, str]) -> None:
        for pattern in patterns or [()]:
            is_tuple = isinstance(pattern, tuple) and all(isinstance(x, str) for x in pattern)
            if not (is_tuple and pattern) or "*" in pattern or pattern.count(SUBJECT_LABEL) > 1:
                raise InvalidValueError(
                    f"{pattern!r} is not a namespace prefix. Give a list of tuples, each with "
                    '"{subject}" once at most and no "*", such as [("users", "{subject}")].'
                )
            for label in pattern:
                if label != SUBJECT_LABEL and "{" in label:
                    raise InvalidValueError(
                        f"{label!r} in {pattern!r} would match only itself. Write "
                        f'"{SUBJECT_LABEL}" as a whole label: it is the only placeholder.'
                    )
        # Pattern -> the text that its slots begin with.
        self._starts = dict(
            patterns if isinstance(patterns, Mapping) else dict.fromkeys(patterns, "")
        )
        starts = [start for pattern, start in self._starts.items() if SUBJECT_LABEL in pattern]
        if len(set(starts)) < len(starts):
            raise InvalidValueError(
                "Two namespaces would share a subject's slots. Say how each one's slots begin: "
                '{("profile", "{subject}"): "", ("notes", "{subject}"): "notes/"}.'
            )

    def _pattern(self, namespace: Namespace) -> Namespace | None:
        fitting = (each for each in self._starts if len(each) <= len(namespace))
        return next((each for each in fitting if _may_match(each, namespace)), None)

    def covers(self, namespace: Namespace) -> bool:
        return self._pattern(namespace) is not None

    def subject_of(self, namespace: Namespace) -> str | None:
        pattern = self._pattern(namespace)
        return None if pattern is None else _subject(pattern, namespace)

    def _place(self, namespace: Namespace, key: str) -> tuple[str | None, str]:
        pattern = self._pattern(namespace)
        assert pattern is not None
        slot = self._starts[pattern] + _path([*namespace[len(pattern) :], key])
        return _subject(pattern, namespace), slot

    def slot_of(self, namespace: Namespace, key: str) -> tuple[str, str]:
        """The subject and slot of an item in a namespace that is covered."""
        subject, slot = self._place(namespace, key)
        assert subject is not None
        if (owner := self.item_of(subject, slot)) != (tuple(namespace), key):
            raise InvalidValueError(
                f"The item {key!r} in {namespace!r} would share its slot with {owner!r}. "
                "Rename one, and write a subject's accents in composed form (NFC)."
            )
        return subject, slot

    def _of_subject(self, subject: str) -> list[tuple[Namespace, str]]:
        return [
            (tuple(subject if label == SUBJECT_LABEL else label for label in pattern), start)
            for pattern, start in self._starts.items()
            # LangGraph allows no full stop in a label.
            if ("." not in subject if SUBJECT_LABEL in pattern else _path(pattern) == subject)
        ]

    def item_of(self, subject: str, slot: str) -> tuple[Namespace, str] | None:
        """The namespace and key of a slot. None if no item is named for it."""
        for prefix, start in sorted(self._of_subject(subject), key=lambda each: -len(each[1])):
            if slot.startswith(start):
                *labels, key = map(unquote, slot.removeprefix(start).split("/"))
                namespace = (*prefix, *labels)
                is_valid = all(label and "." not in label for label in labels)
                if is_valid and self._place(namespace, key) == (subject, slot):
                    return namespace, key
        return None

    def prefixes_of(self, subject: str) -> list[Namespace]:
        return [prefix for prefix, _ in self._of_subject(subject)]

    def _under(self, prefix: Namespace) -> set[str | None]:
        return {_subject(each, prefix) for each in self._starts if _may_match(each, prefix)}

    def subjects_under(self, prefix: Namespace) -> set[str]:
        """The subjects that a search under this prefix is known to reach."""
        return {subject for subject in self._under(prefix) if subject is not None}

    def spans_subjects(self, prefix: Namespace) -> bool:
        """Whether a search under this prefix can reach any subject at all."""
        return None in self._under(prefix)
