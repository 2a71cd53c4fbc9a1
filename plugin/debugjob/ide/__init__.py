"""The IDE in the browser: opening it, its way to the ranks, and bringing its edits back."""
