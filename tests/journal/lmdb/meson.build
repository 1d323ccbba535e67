lmdb_rig = declare_dependency(
  link_with: static_library('lmdb_rig', 'harm.c', 'rig.c', dependencies: test_support),
)

unit_tests += [
  {'name': 'lmdb_compact', 'sources': files('test_compact.c'), 'dependencies': [lmdb_rig]},
  {'name': 'lmdb_damage', 'sources': files('test_damage.c'), 'dependencies': [lmdb_rig]},
  {'name': 'lmdb_faults', 'sources': files('test_faults.c'), 'dependencies': [lmdb_rig]},
  {'name': 'lmdb_folder', 'sources': files('test_folder.c'), 'dependencies': [lmdb_rig]},
  {'name': 'lmdb_index', 'sources': files('test_index.c'), 'dependencies': [lmdb_rig]},
  {
    'name': 'lmdb_live',
    'sources': files('test_live.c'),
    'dependencies': [lmdb_rig],
    'threaded': true,
  },
  {
    'name': 'lmdb_map',
    'sources': files('test_map.c'),
    'dependencies': [lmdb_rig],
    'threaded': true,
  },
  {
    'name': 'lmdb_online',
    'sources': files('test_online.c'),
    'dependencies': [lmdb_rig],
    'threaded': true,
  },
  {'name': 'lmdb_pages', 'sources': files('test_pages.c'), 'dependencies': [lmdb_rig]},
  {'name': 'lmdb_places', 'sources': files('test_places.c'), 'dependencies': [lmdb_rig]},
  {'name': 'lmdb_ring', 'sources': files('test_ring.c'), 'dependencies': [lmdb_rig]},
]
