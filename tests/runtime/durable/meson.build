tally = declare_dependency(
  link_with: static_library('tally', 'tally.c', dependencies: test_support),
  dependencies: rig,
)

unit_tests += [
  {'name': 'durable_gate', 'sources': files('test_gate.c'), 'dependencies': [tally]},
  {'name': 'durable_here', 'sources': files('test_here.c'), 'threaded': true},
  {'name': 'durable_releases', 'sources': files('test_releases.c'), 'dependencies': [tally]},
  {'name': 'durable_rollback', 'sources': files('test_rollback.c'), 'dependencies': [rig, ledger]},
  {'name': 'durable_turns', 'sources': files('test_turns.c'), 'dependencies': [tally]},
  {'name': 'durable_waking', 'sources': files('test_waking.c'), 'dependencies': [tally]},
  {
    'name': 'durable_cart',
    'sources': [files('test_cart.c'), protoc.process('cart.proto')],
    'dependencies': [rig],
  },
  {
    'name': 'durable_bank',
    'sources': files('test_bank.c'),
    'dependencies': [rig, bank_account],
    'threaded': true,
  },
]
