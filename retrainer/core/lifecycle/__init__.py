"""A run from its checks to its promotion, without Prefect, and the plan of one."""
