"""A fake provider. Its record is the truth about what happened, whatever anyone was told."""

from decimal import Decimal

# The one action for which it ignores a repeated key. It would carry out any other twice.
DEDUPLICATED = "charge"
_PARTICULARS = ("id", "action", "resource", "account", "observed")


def _key(attempt):
    """An observed repeat has the first attempt's provider key, and here is a payment of its own."""
    return attempt["id"], attempt["provider_key"]


class Bank:
    def __init__(self):
        self.record = []
        self._by_key = {}
        self._closed_keys = set()

    def carry_out(self, started, amount):
        """The effect, or None if it definitely did not happen."""
        key = _key(started)
        if started.get("action") == DEDUPLICATED and key in self._by_key:
            return self._by_key[key]
        if key in self._closed_keys:
            return None
        effect = {name: started.get(name) for name in _PARTICULARS}
        effect.update(amount=amount and Decimal(amount), returned=False)
        self.record.append(effect)
        self._by_key[key] = effect
        return effect

    def inquire(self, attempt):
        """The effect, or None if it did not happen. From then on it cannot."""
        self._closed_keys.add(_key(attempt))
        return self._by_key.get(_key(attempt))
