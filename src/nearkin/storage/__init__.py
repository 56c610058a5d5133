"""Files that nearkin writes: whole or not at all, and never holding code."""
