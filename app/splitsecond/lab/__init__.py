"""The lab: experiments that measure an engine, and the reports of their runs."""
