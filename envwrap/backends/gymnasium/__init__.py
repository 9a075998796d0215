"""Any Gymnasium env as a task: its name, its snapshots and, if it runs on MuJoCo, its cameras."""
