"""Reading history from elsewhere, for calibrated timeouts."""
