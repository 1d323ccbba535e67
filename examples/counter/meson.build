counter_program = executable('counter', 'counter.c', c_args: strict, dependencies: relive)
