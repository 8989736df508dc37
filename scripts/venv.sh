#!/bin/sh
# venv.sh FOLDER: makes it a virtual environment of the Python that .python-version names.
set -eu
folder=$1
version=$(cat .python-version)

is_right() {
    [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        is_right "$PYTHON" && echo "$PYTHON" && return
        echo "PYTHON=$PYTHON is not Python $version; name one that is, or leave PYTHON unset." >&2
        return 1
    fi
    for python in "python$version" python3 python; do
        is_right "$python" && echo "$python" && return
    done
    command -v uv >/dev/null && uv python install "$version" >&2 &&
        uv python find --system "$version" && return
    echo "wsiseg needs Python $version: get it from https://www.python.org/downloads/, or install uv, which then fetches it, and run make again." >&2
    return 1
}

# pip is missing where making the environment was cut short.
is_right "$folder/bin/python" && [ -x "$folder/bin/pip" ] && exit
python=$(find_python)
echo "Making $folder with Python $version"
"$python" -m venv --clear "$folder"
