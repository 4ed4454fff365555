"""Scripts that derive the tables in converter/formats/tables from the formats' own packages."""
