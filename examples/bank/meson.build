bank_proto = custom_target('bank_proto',
  input: 'bank.proto',
  output: ['bank.pb-c.c', 'bank.pb-c.h'],
  command: [
    find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@',
  ],
)
bank_account = declare_dependency(
  sources: [files('account.c'), bank_proto[1]],
  link_with: static_library('bank_messages', bank_proto, dependencies: protobuf_c),
  include_directories: include_directories('.'),
)

bank_plugin = shared_module('bank', 'plugin.c',
  name_prefix: '',
  c_args: strict_with_messages,
  dependencies: [relive, bank_account],
)
bank_program = executable('bank', 'main.c',
  c_args: strict_with_messages,
  dependencies: [relive, bank_account],
)
