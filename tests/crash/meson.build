# It is preloaded, so it must not bring a sanitizer's library of its own.
kill_switch = shared_module('kill_switch', 'kill_switch.c',
  c_args: strict,
  override_options: ['b_sanitize=none'],
)

poison_plugin = shared_module('poison', 'poison.c',
  name_prefix: '',
  c_args: strict,
  dependencies: relive,
)

foreach name : [
  'parked',
  'poison',
  'send',
  'steps',
  'transfers',
]
  test('crash_' + name, find_program('python3'),
    args: files('../tools/tap.py', 'test_@0@.py'.format(name)),
    env: command_environment + {
      'RELIVE_KILL_SWITCH': kill_switch.full_path(),
      'RELIVE_POISON_PLUGIN': poison_plugin.full_path(),
    },
    depends: command_programs + [kill_switch, poison_plugin],
    protocol: 'tap',
    suite: ['cli', 'crash'],
    timeout: 900,
  )
endforeach

test('crash_orders', find_program('python3'),
  args: files('../tools/tap.py', 'test_orders.py'),
  env: command_environment + {
    'RELIVE_ORDERS_PLUGIN': orders_plugin.full_path(),
    'RELIVE_PAYMENTS': orders_payments.full_path(),
    'RELIVE_SHOP': orders_shop.full_path(),
  },
  depends: [relive_command, orders_plugin, orders_payments, orders_shop],
  protocol: 'tap',
  suite: ['cli', 'crash'],
  timeout: 900,
)
