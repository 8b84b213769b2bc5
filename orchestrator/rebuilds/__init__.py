"""Rebuilding what is out of date, and having cron or scrontab do so."""
