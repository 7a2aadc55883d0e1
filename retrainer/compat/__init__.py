"""Keeps programs that were written against an earlier release working. Nothing else imports these names."""
