"""What each coding agent needs in order to reach retape, and to report its tools."""
