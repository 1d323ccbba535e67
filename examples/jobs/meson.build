jobs_program = executable('jobs', 'jobs.c', c_args: strict, dependencies: relive)
