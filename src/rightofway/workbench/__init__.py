"""Tools for a policy that has yet to run: advice, test cases, differences, sign-off and drills."""
