"""What the core keeps of remote files, and how it fetches ahead."""
