# shellcheck shell=sh disable=SC2154,SC1090
# Gives the command a home, its Python environment and its container.

# mend_venv FOLDER: the package has no link to the interpreter, so this finds one of the same version.
mend_venv() {
    home='' version=''
    while read -r key _ value; do
        case $key in home) home=$value ;; version | version_info) version=$value ;; esac
    done <"$1/pyvenv.cfg"
    case $version in *.*.*) minor=${version#*.} version=${version%%.*}.${minor%%.*} ;; esac
    [ -d "$1/bin" ] || return 0
    # The original would activate the folder that was packed, which may have changed or be out of sight.
    export "POLDER_VENV_$count=$1"
    # shellcheck disable=SC2016
    printf 'export VIRTUAL_ENV="$%s"\nexport PATH="$VIRTUAL_ENV/bin:$PATH"\ndeactivate() { :; }\n' "POLDER_VENV_$count" >"$1/bin/activate"
    [ ! -x "$1/bin/python" ] || return 0
    for python in "$home/python$version" "$home/python3" "python$version" python3 ''; do
        [ -n "$python" ] || fault "the venv ${1#"$work"/} needs Python $version, which this worker has neither in $home nor on its PATH; make the venv with the workers' Python, or give --image"
        found=$("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2], getattr(sys, "_base_executable", sys.executable))' 2>/dev/null)
        [ "${found%% *}" != "$version" ] || break
    done
    python=${found#* }
    for name in python python3 "python$version"; do ln -sf "$python" "$1/bin/$name"; done
    { printf 'home = %s\n' "${python%/*}" && while IFS= read -r line; do
        case $line in home\ *) ;; *) printf '%s\n' "$line" ;; esac
    done; } <"$1/pyvenv.cfg" >venv.cfg && mv venv.cfg "$1/pyvenv.cfg"
}

# Sets `python_env` to the package's venv or conda environment, if it has just one.
prepare_environments() {
    find "$work" -name pyvenv.cfg -o -name conda-meta -prune >environments
    packed='' count=0
    while IFS= read -r sign; do
        packed=${sign%/*} count=$((count + 1))
        [ "${sign##*/}" = conda-meta ] || mend_venv "$packed" </dev/null
    done <environments
    case $count:$python_env in
    1:*) python_env=$packed ;;
    *:[!/]*) python_env=$work/$python_env ;;
    esac
}

# activate PROGRAM: in the command's own shell.
activate() {
    [ -n "$python_env" ] || return 0
    if [ ! -x "$python_env/bin/python" ] && [ ! -d "$python_env/conda-meta" ]; then
        echo "polder: this worker cannot see $python_env, which was active when the job was submitted." >&2
        echo "polder: make the environment inside the job's directory, or on a disk that workers share." >&2
        # Another Python would give other results, but other programs may not need this one.
        case $1 in python* | *.py) exit 127 ;; *) return 0 ;; esac
    fi
    export PATH="$python_env/bin:$PATH"
    if [ -d "$python_env/conda-meta" ]; then
        export CONDA_PREFIX="$python_env"
        # Packages write these for bash, and set such variables as ROOTSYS in them.
        hooks=$python_env/etc/conda/activate.d
        [ ! -d "$hooks" ] || shell=$(command -v bash)
    else
        export VIRTUAL_ENV="$python_env"
    fi
}

# wrap COMMAND...: becomes the command.
wrap() {
    # shellcheck disable=SC2016
    [ -z "$shell" ] ||
        set -- "$shell" -c 'for hook in "$0"/*.sh; do [ ! -f "$hook" ] || . "$hook" ""; done >&2; exec "$@"' "$hooks" "$@"
    [ -z "$image" ] ||
        set -- "$apptainer" --quiet exec ${gpus:+--nv} --home "$HOME" --bind "$top" --pwd "$PWD" "$image" "$@"
    # Where a cgroup runs out of memory, the kernel then takes the command and spares this wrapper.
    echo 1000 2>/dev/null >/proc/self/oom_score_adj
    # shellcheck disable=SC2086
    launch $detach "$@"
}

prepare() {
    shell=
    [ -d "$HOME" ] || { mkdir -p home && export HOME="$top/home"; }
    [ -n "$USER" ] || { USER=$(id -un 2>/dev/null) && export USER; }
    export PYTHONUNBUFFERED=1
    if [ -n "$image" ]; then
        python_env=
        gpus=$has_gpus$SLURM_JOB_GPUS
        apptainer=$(PATH=${users_path:+$users_path:}$PATH && { command -v apptainer || command -v singularity; }) ||
            fault "--image needs apptainer or singularity, and this worker has neither on its PATH"
    else
        prepare_environments
    fi
}
