# What later releases must keep: see docs/compatibility.md.
tally_proto = custom_target('compatibility_proto',
  input: 'tally.proto',
  output: ['tally.pb-c.c', 'tally.pb-c.h'],
  command: [
    find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@',
  ],
)
tally_kinds = declare_dependency(
  sources: [files('kinds.c'), tally_proto[1]],
  link_with: static_library('tally_messages', tally_proto, dependencies: protobuf_c),
  dependencies: relive,
)
tally_plugin = shared_module('tally', name_prefix: '', c_args: strict, dependencies: tally_kinds)
tally_host = executable('host', 'host.c', c_args: strict, dependencies: tally_kinds)

compatibility_programs = [relive_command, tally_plugin, tally_host]
compatibility_environment = command_environment + {
  'RELIVE_TALLY_PLUGIN': tally_plugin.full_path(),
  'RELIVE_TALLY_HOST': tally_host.full_path(),
  'RELIVE_KILL_SWITCH': kill_switch.full_path(),
}
compatibility_python = find_program('python3')
with_server = libpq.found() ? [beside_postgres, compatibility_python.full_path()] : []

foreach name, runner : {'abi': [], 'command': with_server, 'stores': with_server}
  test('compatibility_' + name, compatibility_python,
    args: [runner, files('../tools/tap.py', 'test_@0@.py'.format(name))],
    env: compatibility_environment,
    depends: compatibility_programs,
    protocol: 'tap',
    suite: 'compatibility',
    timeout: 900,
  )
endforeach

# For `./dev freeze`.
run_target('freeze',
  command: [compatibility_python, with_server, files('freeze.py')],
  env: compatibility_environment,
  depends: compatibility_programs + [kill_switch],
)
