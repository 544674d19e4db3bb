from rightofway.cli.reviewing import answering


@answering("approve")
def command() -> None:
    """Say yes to a request's review. In a tie, this rejects its rivals."""
