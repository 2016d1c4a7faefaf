"""The validation programs, and how to compile and run them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    name: str
    package: str
    """Debian's source package."""
    compiler_arguments: str
    """Shell words: the C files and their flags."""
    arguments: tuple[str, ...]
    prepare_command: str = ":"
    """A shell command that generates the files that the compiler needs."""
    held_out: bool = False
    """Whether it was first run only after all work on the model had ended."""


PROGRAMS = (
    Program(
        name="lua",
        package="lua5.4",
        prepare_command="rm src/luac.c && touch src/lua5.4-deb-multiarch.h",
        # By default, Lua seeds its hashes from the time.
        compiler_arguments="'-Dluai_makeseed(L)=0' -DLUA_USE_POSIX "
        "-DDEB_HOST_MULTIARCH='\"x86_64-linux-gnu\"' src/*.c",
        arguments=("work.lua",),
    ),
    Program(
        name="sqlite",
        package="sqlite3",
        prepare_command="make -f Makefile.linux-gcc TOP=. OPTS= sqlite3.c shell.c",
        compiler_arguments="-DSQLITE_THREADSAFE=0 -DSQLITE_OMIT_LOAD_EXTENSION "
        "-DSQLITE_TEMP_STORE=3 sqlite3.c shell.c",
        arguments=("-batch", "-bail", "-init", "/dev/null", ":memory:", ".read work.sql"),
    ),
    Program(
        name="expat",
        package="expat",
        prepare_command="touch expat_config.h",
        compiler_arguments="-I. -Iexpat/lib -DBYTEORDER=1234 -DHAVE_GETRANDOM -DXML_DTD -DXML_NS "
        "-DXML_CONTEXT_BYTES=1024 -DHAVE_UNISTD_H expat/lib/xml{parse,role,tok}.c "
        "expat/xmlwf/{xmlwf,xmlfile,codepage,unixfilemap}.c",
        arguments=("-n", "-r", "-t", "catalogue.xml"),
    ),
    Program(
        name="mawk",
        package="mawk",
        prepare_command="./configure && make scancode.c",
        compiler_arguments="-I. -DHAVE_CONFIG_H -D_DEFAULT_SOURCE "
        "{array,bi_funct,bi_vars,cast,code,da,error,execute,fcall,field,files,fin,hash,init,jmp}.c "
        "{kw,main,matherr,memory,parse,print,re_cmpl,regexp,scan,scancode,split,version,zmalloc}.c",
        arguments=("-f", "work.awk", "requests.log"),
    ),
    Program(
        name="mujs",
        package="mujs",
        compiler_arguments="one.c main.c",
        arguments=("work.js",),
    ),
    Program(
        name="tinyscheme",
        package="tinyscheme",
        compiler_arguments="-DUSE_DL=0 -DUSE_MATH=1 -DSTANDALONE=1 "
        "'-DInitFile=\"/dev/null\"' scheme.c",
        arguments=("work.scm",),
        held_out=True,
    ),
    Program(
        name="libyaml",
        package="libyaml",
        compiler_arguments="-Iinclude -DYAML_VERSION_{MAJOR,MINOR,PATCH}=0 "
        "'-DYAML_VERSION_STRING=\"0\"' src/*.c tests/run-loader.c",
        arguments=("inventory.yaml",),
        held_out=True,
    ),
)
