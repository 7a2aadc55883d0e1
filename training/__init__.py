"""The bundled trainers. Jobs get them as a part of `retrainer/programs/`. Runs on Python 3.10."""
