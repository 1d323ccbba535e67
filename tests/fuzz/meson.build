# Our own parsers. Any build runs each target through the driver; tests/tools/fuzz.py makes a clang
# build in which they also run under libFuzzer.
fuzz_targets = static_library('fuzz_targets',
  'control.c', 'exports.c', 'flows.c', 'fuzz.c', 'inspect.c', 'protobuf.c', 'rows.c', 'sample.c',
  'stored.c', 'times.c', 'libfuzzer.c', base_oracle, base_protos,
  c_args: '-DEXAMPLE_FLOWS="@0@"'.format(meson.project_source_root() / 'examples' / 'flows'),
  dependencies: test_support,
)
fuzz_driver = executable('fuzz_driver', 'driver.c', link_with: fuzz_targets, dependencies: test_support)

foreach name : ['blocks', 'codec', 'control', 'exports', 'flows', 'from_json', 'index', 'rows',
                'schemas', 'snapshots', 'times', 'to_json']
  test('fuzz_' + name, fuzz_driver,
    args: [name, meson.current_source_dir() / 'kept'],
    suite: ['harness', 'fuzz'],
    timeout: 600,
  )
endforeach

if '-fsanitize=fuzzer-no-link' in get_option('c_args')
  executable('fuzzer', link_whole: fuzz_targets, link_args: '-fsanitize=fuzzer', dependencies: test_support)
endif
