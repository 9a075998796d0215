"""What each task puts on the table, and its goals. No simulator is involved."""
