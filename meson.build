project(
  'kmeans_fast', 'c', 'cython',
  version: '0.1.0',
  meson_version: '>=1.3',
  default_options: ['c_std=c11', 'buildtype=release', 'optimization=2', 'warning_level=2'],
)

python = import('python').find_installation(pure: false)
subdir('csrc')

python.extension_module(
  '_kernels', 'kmeans_fast/_kernels.pyx',
  dependencies: kernels,
  c_args: ['-DKF_VERSION="@0@"'.format(meson.project_version()), '-Wno-unused-function'],
  limited_api: '3.11',
  install: true,
  subdir: 'kmeans_fast',
)

install_subdir(
  'kmeans_fast',
  install_dir: python.get_install_dir(),
  install_tag: 'python-runtime',
  exclude_files: ['_kernels.pyx', '_kernels.pxd', '_kernels_limits.pxi', '_kernels_paths.pxi', '_kernels_small.pxi'],
  exclude_directories: ['__pycache__'],
)

# The GPU's kernels are compiled where they run.
foreach folder : ['cuda', 'portable']
  install_subdir(
    'csrc' / folder,
    install_dir: python.get_install_dir() / 'kmeans_fast/_backends/cuda/source',
    install_tag: 'python-runtime',
    strip_directory: true,
  )
endforeach
