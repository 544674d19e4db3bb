"""A fake provider. Its record is the truth about what happened, whatever anyone was told."""

from decimal import Decimal

# The one action for which it ignores a repeated key. It would carry out any other twice.
DEDUPLICATED = "charge"


class Bank:
    def __init__(self):
        self.record = []
        self._by_key = {}
        self._closed_keys = set()

    def carry_out(self, started, amount):
        """The effect, or None if it definitely did not happen."""
        key = started["provider_key"]
        if started.get("action") == DEDUPLICATED and key in self._by_key:
            return self._by_key[key]
        if key in self._closed_keys:
            return None
        effect = {name: started.get(name) for name in ("id", "action", "resource", "account")}
        effect.update(amount=amount and Decimal(amount), returned=False)
        self.record.append(effect)
        self._by_key[key] = effect
        return effect

    def inquire(self, provider_key):
        """The effect, or None if it did not happen. From then on it cannot."""
        self._closed_keys.add(provider_key)
        return self._by_key.get(provider_key)
