# The tests run this example, so for them SQLite is not optional.
sqlite = dependency('sqlite3', version: '>= 3.35', required: get_option('tests'))
if not sqlite.found()
  subdir_done()
endif

orders_proto = custom_target('orders_proto',
  input: 'orders.proto',
  output: ['orders.pb-c.c', 'orders.pb-c.h'],
  command: [
    find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@',
  ],
)
orders_kinds = declare_dependency(
  sources: [files('order.c', 'stock.c'), orders_proto[1]],
  link_with: static_library('orders_messages', orders_proto, dependencies: protobuf_c),
  dependencies: [relive, sqlite],
)

orders_plugin = shared_module('orders', 'plugin.c',
  name_prefix: '',
  c_args: strict_with_messages,
  dependencies: orders_kinds,
)
orders_shop = executable('shop', 'gateway.c', 'main.c', 'table.c',
  c_args: strict_with_messages,
  dependencies: orders_kinds,
)
orders_payments = executable('payments', 'payments.c', c_args: strict, dependencies: sqlite)
