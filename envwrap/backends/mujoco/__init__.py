"""What every MuJoCo family needs: stepping, snapshots and rendering."""
