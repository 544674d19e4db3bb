"""The accounts, added up from the log, against what callers read and what the bank did."""

from collections import Counter, defaultdict
from decimal import Decimal

from proof.checker.history import require

_DAY = 24 * 3600 * 10**6


class Books:
    def __init__(self, history):
        self.history = history
        # By account, and then by request.
        self.held, self.spent, self.deposited = Counter(), Counter(), Counter()
        self.holds, self.deposits, self.spends = Counter(), Counter(), defaultdict(dict)

    def post(self, move):
        name, account = move.state.id, move.decision.get("account")
        for posting in move.body.get("postings", ()):
            kind, amount = posting["type"], Decimal(posting["amount"])
            if kind == "deposit":
                require(amount < 0 or not move.before, "a deposit was made twice", move)
                self.history.seen["deposits reversed"] += amount < 0
                self.deposits[name] += amount
                require(self.deposits[name] >= 0, "more is taken out than was deposited", move)
                self.deposited[account] += amount
            elif kind == "refund":
                self.spent[account] -= amount
                move.state.spent -= amount
                at, whole = self.spends[account].pop(name)
                part = Decimal(str(move.cause.get("amount", whole)))
                is_part = move.cause.get("op") == "reverse" and part < whole
                require(amount == (part if is_part else whole), "a refund differs", move)
                if is_part:
                    self.history.seen["partial reversals"] += 1
                    self.spends[account][name] = (at, whole - part)
            else:
                change = {"hold": amount, "release": -amount}.get(kind, -self.holds[name])
                self.held[account] += change
                self.holds[name] += change
            if kind == "spend":
                require(name not in self.spends[account], "it was charged twice", move)
                self.spent[account] += amount
                move.state.spent += amount
                is_late = move.cause.get("op") == "amend"
                self.spends[account][name] = (
                    move.state.began if is_late else move.effective,
                    amount,
                )

    def set_back(self, began, length):
        """What was spent while the clock was ahead counts from when it really was."""
        for spends in self.spends.values():
            for name, (at, amount) in spends.items():
                spends[name] = (max(at - length, min(at, began)), amount)

    def check(self, move):
        state = move.state
        if state.op != "act" or "reservation" not in state.decision:
            return
        name, held = state.decision["account"], self.holds[state.id]
        if not state.is_open or (state.status, name) == ("unknown", "meter"):
            require(held == 0, "a hold outlived its request", state)
        elif state.status != "pending":
            require(held == Decimal(state.decision["amount"]), "its money is not held", state)
        is_new = any(each["type"] == "hold" for each in move.body.get("postings", ()))
        if is_new and held and not state.is_observed:
            self._check_room(name, move)

    def _check_room(self, name, move):
        account = self.history.policy["money"]["accounts"][name]
        if "opening_balance" in account:
            require(self._balance(name) >= self.held[name], "the account is overdrawn", move)
        for limit in account.get("limits", ()):
            spends = self.spends[name].values()
            lately = sum(amount for at, amount in spends if at > move.effective - _DAY)
            require(lately + self.held[name] <= limit["amount"], "a limit was passed", move)

    def _balance(self, name):
        opening = self.history.policy["money"]["accounts"][name].get("opening_balance", 0)
        return opening + self.deposited[name] - self.spent[name]

    def check_read(self, request, reply):
        if request["op"] == "balance":
            name = request["account"]
            seen = Decimal(reply["held"]), Decimal(reply["spent"])
            require(seen == (self.held[name], self.spent[name]), "the books differ", reply)
            if "balance" in reply:
                require(Decimal(reply["balance"]) == self._balance(name), "a wrong balance", reply)
        elif request["op"] == "statement" and "cursor" not in reply:
            opening, closing = Decimal(reply["opening"]), Decimal(reply["closing"])
            moved = sum(Decimal(line["amount"]) for line in reply["lines"])
            is_right = opening + moved == closing == self._balance(request["account"])
            require(is_right, "a statement does not add up", reply)


def check_bank(history, record):
    effects = Counter(effect["id"] for effect in record)
    require(set(effects.values()) <= {1}, "one key had two effects", effects.most_common(1))
    done, paid = set(), Counter()
    for effect in record:
        require(history.states[effect["id"]].status == "done", "an effect was forgotten", effect)
        if effect["returned"]:
            continue
        action, resource = effect["action"], effect["resource"]
        job = (resource, "pay" if action == "charge" else action)
        is_once = action in ("pay", "charge", "welcome")
        state = history.states[effect["id"]]
        is_excused = effect["observed"] or state.towards
        require(not (is_once and job in done) or is_excused, "it was done twice", effect)
        # A worker who outlives an observed attempt may carry it out after a later one.
        if not effect["observed"]:
            done.add(job)
        # An observed payment from an unlisted account enters no ledger.
        if "reservation" in state.decision:
            paid[effect["account"]] += effect["amount"]
    for state in history.states.values():
        if state.op == "record" and state.status == "done":
            paid[state.request["account"]] += state.amount
    require(+paid == +history.books.spent, "the bank differs", paid, history.books.spent)
    for state in history.states.values():
        if state.op == "act" and state.status == "done":
            require(state.id in effects, "it is done, and never happened", state)
