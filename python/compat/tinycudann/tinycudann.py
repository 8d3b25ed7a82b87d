"""`hashfield.tinycudann`, under the name that programs import."""

from hashfield._alias import install

install(__name__)
