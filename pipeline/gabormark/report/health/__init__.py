"""Which cameras are in trouble, judged by what is usual for each."""
