from rightofway.cli.reviewing import answering


@answering("reject")
def command() -> None:
    """Say no to a request's review. No retry or new key gets past that."""
