"""What every framework's agent is asked to do."""

PROMPT = 'Call prune_logs with {"folder": "logs/old", "keep_days": 30}'


def prune_logs(folder: str = "logs", keep_days: int = 0, dry_run: bool = False) -> str:
    """Deletes old log files."""
    return f"pruned {folder}, keeping {keep_days} days"
