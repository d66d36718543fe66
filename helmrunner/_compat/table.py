"""Where the modules and names of earlier releases are today. Paths omit `helmrunner.`.

A key is always the path as it was released, and a value is today's.

- MODULES maps a module to its successor. Both paths import the same module object.
- NAMES maps `module:name` to `module:name`, for what was renamed or left its module's successor.
- MEMBERS maps `module:Class.member` to the member's new name, or to a function or a property
  given as `module:name`.

What has no successor with the same signature maps to a wrapper in this package.
"""

MODULES: dict[str, str] = {
}

NAMES: dict[str, str] = {
}

MEMBERS: dict[str, str] = {
}
