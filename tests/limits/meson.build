# Input past each limit, and disks with no room.

# A sanitizer cannot run under a cap on address space, so these two are built without. The plug-in
# takes the library from the command that loads it.
unsanitized = ['b_sanitize=none']
nest_proto = custom_target('nest_proto',
  input: 'nest.proto',
  output: ['nest.pb-c.c', 'nest.pb-c.h'],
  command: [
    find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@',
  ],
)
excess_plugin = shared_module('excess', 'excess.c', nest_proto[1],
  name_prefix: '',
  c_args: strict_with_messages,
  link_with: static_library('nest_messages', nest_proto,
    dependencies: protobuf_c,
    override_options: unsanitized,
  ),
  dependencies: [relive.partial_dependency(includes: true), protobuf_c],
  override_options: unsanitized,
)
many_processors = shared_module('many_processors', 'many_processors.c',
  c_args: strict,
  override_options: unsanitized,
)

limits_environment = command_environment + {
  'PYTHONPATH': ':'.join([
    meson.project_source_root() / 'tests' / 'support',
    meson.project_source_root() / 'tests' / 'project',
  ]),
  'RELIVE_BUILD': meson.project_build_root(),
  'RELIVE_PLAIN_BUILD': meson.project_build_root() / 'tests' / 'project' / 'plain',
  'RELIVE_SANITIZERS': get_option('b_sanitize') == 'none' ? 'none' : 'some',
  'RELIVE_EXCESS_PLUGIN': excess_plugin.full_path(),
  'RELIVE_MANY_PROCESSORS': many_processors.full_path(),
}
capped_programs = [relive_command, bank_plugin, peak_plugin, excess_plugin, many_processors]
capped_programs += [counter_program, bank_program, kernel_program, pipeline_program, orders_shop]

# Those under the cap share the plain build of the tests `install` and `docs`.
foreach name, settings : {
  'table': {},
  'full_disk': {'depends': [relive_command, notes_plugin]},
  'refusals': {'depends': capped_programs, 'parallel': false},
  'ordinary': {'depends': capped_programs, 'parallel': false},
}
  test('limits_' + name, find_program('python3'),
    args: files('../tools/tap.py', 'test_@0@.py'.format(name)),
    env: limits_environment,
    depends: settings.get('depends', []),
    is_parallel: settings.get('parallel', true),
    protocol: 'tap',
    suite: ['harness', 'limits'],
    timeout: 900,
  )
endforeach

test('limits_file_size', executable('test_file_size', 'test_file_size.c', dependencies: test_support),
  env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'},
  suite: ['harness', 'limits'],
  timeout: 600,
)
