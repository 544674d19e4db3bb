"""The caps on what callers and policy files may send. docs/limits.md lists them for users."""

NAME_CHARS = 128
KEY_CHARS = 255
RESOURCE_CHARS = 1024
# One request's names together, in UTF-8. They share index entries, which PostgreSQL caps at 2,704
# bytes. The rest is room for a field's or an action's name, which a claim has no need of.
NAMES_BYTES = 2000
CLAIM_NAMES_BYTES = 2600
TEXT_CHARS = 4000
REQUEST_BYTES = 1024 * 1024
NESTING = 32
NUMBER_DIGITS = 100
NUMBER_EXPONENT = 400
MINOR_UNITS = 10**18
ACCOUNT_TOTAL = 8 * 10**18
DECIMALS = 18
DURATION_DAYS = 36_500
RIVALS_LISTED = 20
OPEN_RIVALS = 200
PAGE = 1000

YAML_BYTES = 1024 * 1024
YAML_VALUES = 100_000
PROBLEMS_LISTED = 100
CONDITION_CHARS = 20_000
