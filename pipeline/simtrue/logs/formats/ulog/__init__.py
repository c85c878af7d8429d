"""PX4's ULog files, through pyulog. Each message becomes a row, and the rows of one topic stay together."""
