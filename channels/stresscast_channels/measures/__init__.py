"""The measures of a channel: related, useful, used and needed."""
