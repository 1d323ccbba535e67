project('relive', 'c',
  version: '1.0.0',
  license: 'MIT',
  meson_version: '>= 1.0',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', language: 'c')

# For our own code. What protoc generates is compiled without them.
strict = cc.get_supported_arguments(
  '-Wpedantic', '-Wshadow', '-Wconversion', '-Wcast-qual', '-Wformat=2', '-Wundef', '-Wvla',
  '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wwrite-strings', '-Wimplicit-fallthrough',
)

# For code that fills in messages: protobuf-c's strings are not const, and its initialisers cast them.
strict_with_messages = strict + ['-Wno-cast-qual']

# With link-time optimisation, the static library must still serve a linker that has none.
quick = cc.get_supported_arguments('-fno-plt', '-fno-semantic-interposition')
if get_option('b_lto')
  quick += cc.get_supported_arguments('-ffat-lto-objects')
endif

protobuf_c = dependency('libprotobuf-c')
threads = dependency('threads')
maths = cc.find_library('m', required: false)
lmdb = dependency('lmdb')
zstd = dependency('libzstd')
xxhash = dependency('libxxhash')
yajl = dependency('yajl')
libpq = dependency('libpq', version: '>= 14', required: get_option('postgres'))
# Debian's libpq.pc lists private libraries that it does not ship, which would fail every static
# link of Relive. So relive.pc names the library, and not its package.
if libpq.found() and libpq.type_name() == 'pkgconfig'
  libpq = declare_dependency(
    compile_args: '-I' + libpq.get_variable('includedir'),
    link_args: ['-L' + libpq.get_variable('libdir'), '-lpq'],
  )
endif
library_dependencies = [protobuf_c, threads, maths, lmdb, zstd, xxhash, yajl, libpq]

public_includes = include_directories('include')
internal_includes = include_directories('.', 'include')

sources = []
subdir('base')
subdir('journal')
subdir('snapshot')
subdir('recovery')
subdir('runtime')

symbol_versions = configure_file(
  input: 'packaging/librelive.map.in',
  output: 'librelive.map',
  configuration: {'version': meson.project_version()},
)
library_arguments = strict + quick + ['-DRELIVE_VERSION_TEXT="@0@"'.format(meson.project_version())]
library_link_arguments = [
  '-Wl,--version-script=' + meson.current_build_dir() / 'librelive.map',
  '-Wl,-Bsymbolic-functions',
]
librelive = both_libraries('relive', sources,
  c_args: library_arguments,
  include_directories: internal_includes,
  dependencies: library_dependencies,
  gnu_symbol_visibility: 'hidden',
  link_args: library_link_arguments,
  link_depends: symbol_versions,
  version: meson.project_version(),
  soversion: 1,
  install: true,
)
install_subdir('include/relive', install_dir: get_option('includedir'))
import('pkgconfig').generate(librelive,
  description: 'Durable actors on an embedded journal',
  requires: protobuf_c,
)

# What a user's program gets.
relive = declare_dependency(
  link_with: librelive.get_shared_lib(),
  include_directories: public_includes,
  dependencies: protobuf_c,
)
relive_static = declare_dependency(
  link_with: librelive.get_static_lib(),
  include_directories: public_includes,
  dependencies: protobuf_c,
)
# The first one also answers a parent project that asks for neither.
foreach static : get_option('default_library') == 'static' ? [true, false] : [false, true]
  meson.override_dependency('relive', static ? relive_static : relive, static: static)
endforeach

# The same with the internals in reach, for tests.
relive_internal = declare_dependency(
  link_with: librelive.get_static_lib(),
  include_directories: internal_includes,
  dependencies: library_dependencies,
)

subdir('cli')
meson.override_find_program('relive', relive_command)

examples_are_wanted = get_option('examples') and not meson.is_subproject()
if examples_are_wanted or get_option('tests') or get_option('benchmarks')
  protoc = generator(find_program('protoc-c'),
    output: ['@BASENAME@.pb-c.c', '@BASENAME@.pb-c.h'],
    arguments: ['--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@BUILD_DIR@', '@INPUT@'],
  )
  subdir('examples')
endif
if get_option('benchmarks')
  subdir('tests/bench')
endif
if get_option('tests')
  subdir('tests')
endif
