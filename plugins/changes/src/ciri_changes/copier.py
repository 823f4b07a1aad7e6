"""A program that copies files, so that several cores can. It imports nothing of ciri's, to start at once.

It reads the two roots and the files' paths. For each it writes the original's stamp and the copy's.
"""

import marshal
import os
import stat
import sys


def copy(source: int, target: int, name: str) -> tuple[int, int]:
    original = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=source)
    status = os.fstat(original)
    made = os.open(name, os.O_WRONLY | os.O_CREAT, stat.S_IMODE(status.st_mode), dir_fd=target)
    done = 0
    while done < status.st_size and (piece := os.pread(original, min(status.st_size, 1 << 20), done)):
        done += os.write(made, piece)
    os.utime(made, ns=(status.st_atime_ns, status.st_mtime_ns))
    copied = os.fstat(made)
    os.close(made)
    os.close(original)
    return status.st_ctime_ns + status.st_ino, copied.st_ctime_ns + copied.st_ino


if __name__ == "__main__":
    *roots, names = marshal.loads(sys.stdin.buffer.read())
    source, target = (os.open(root, os.O_RDONLY) for root in roots)
    os.umask(0)
    stamps = {}
    for name in names:
        try:  # noqa: SIM105 (importing contextlib would take longer than hundreds of files)
            stamps[name] = copy(source, target, name)
        except FileNotFoundError:
            pass
    sys.stdout.buffer.write(marshal.dumps(stamps))
