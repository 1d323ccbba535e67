base_protos = protoc.process('classic.proto', 'modern.proto', 'nameless.proto', 'shapes.proto', 'well_known.proto')
base_fixture = declare_dependency(
  link_with: static_library('base_fixture', 'fixture.c', dependencies: test_support),
)
base_types = declare_dependency(sources: base_protos, dependencies: base_fixture)

foreach name : ['containers', 'errors', 'json', 'manual_host', 'numbers', 'row_times', 'rows', 'text', 'time']
  unit_tests += {
    'name': 'base_' + name,
    'sources': files('test_' + name + '.c'),
    'dependencies': [base_fixture],
  }
endforeach

foreach name : ['edit', 'message', 'proto_json', 'schema']
  unit_tests += {
    'name': 'base_' + name,
    'sources': files('test_' + name + '.c'),
    'dependencies': [base_types],
  }
endforeach

base_oracle = files('oracle.c')
unit_tests += {'name': 'base_codec', 'sources': files('test_codec.c') + base_oracle, 'dependencies': [base_types]}
unit_tests += {'name': 'base_executor', 'sources': files('test_executor.c'), 'threaded': true}
unit_tests += {'name': 'base_lock', 'sources': files('test_lock.c'), 'threaded': true}
