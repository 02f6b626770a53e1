"""What people read: status, stories, exports, metrics and the dashboard."""
