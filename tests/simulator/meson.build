simulator = executable('simulator',
  files(
    'actors.c', 'audit.c', 'disk.c', 'ledger.c', 'life.c', 'machine.c', 'main.c', 'outside.c',
    'plan.c', 'user.c', 'witness.c', 'world.c',
  ),
  dependencies: test_support,
  link_args: '-Wl,--wrap=pthread_mutex_lock,--wrap=pthread_mutex_trylock,--wrap=pthread_mutex_unlock',
)

# Each takes every second seed.
foreach name, half : {'simulator': '0', 'simulator_odd': '1'}
  test(name, simulator, args: [half], protocol: 'tap', suite: ['harness', 'simulator'], timeout: 900)
endforeach
