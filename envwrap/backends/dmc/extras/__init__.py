"""GenRL's and URLB's tasks: the suite's bodies, resets and observations, with other rewards."""
