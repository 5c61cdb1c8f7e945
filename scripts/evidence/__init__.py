"""Makes results/ and policies/ from the presets."""
