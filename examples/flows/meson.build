peak_plugin = shared_module('peak', 'peak.c', name_prefix: '', c_args: strict, dependencies: relive)
