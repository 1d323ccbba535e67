cluster_auditor = [files('auditor.c'), protoc.process('audit.proto')]

cluster_plugin = shared_module('cluster', 'plugin.c', cluster_auditor,
  name_prefix: '',
  c_args: strict_with_messages,
  dependencies: [relive, bank_account],
)
cluster_node = executable('node', 'node.c', cluster_auditor,
  c_args: strict_with_messages,
  dependencies: [relive, bank_account, threads],
)
