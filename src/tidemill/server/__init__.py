"""`tidemill up`: all that one machine needs, started and stopped together."""
