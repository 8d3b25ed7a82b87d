"""Trains a radiance field, plots how that went, and writes a mesh. Usage: radiance_field.py [PHOTOS|demo] [SECONDS]"""

import sys

import matplotlib.pyplot as plt

import hashfield

photos = sys.argv[1] if len(sys.argv) > 1 else "demo"
scene = hashfield.Scene.demo() if photos == "demo" else hashfield.Scene.open(photos)
trainer = hashfield.Trainer(scene, seconds=float(sys.argv[2]) if len(sys.argv) > 2 else 15)
history = list(trainer)
nerf = trainer.finish()
print(f"{nerf.evaluate(scene.test)['psnr']:.1f} dB on held-out views")
nerf.mesh(128).save("scene.glb")

frame = scene.test[0]
view = nerf.render(frame.camera)
figure, (curve, *panels) = plt.subplots(1, 4, figsize=(14, 3.5), layout="constrained")
curve.plot([now["seconds"] for now in history], [now["psnr"] for now in history])
curve.set(xlabel="seconds", ylabel="training PSNR (dB)")
pictures = {"held-out photo": frame.load(), "model": view.color.clip(0, 1), "depth": view.depth}
for panel, (title, picture) in zip(panels, pictures.items()):
    panel.imshow(picture)
    panel.set(title=title, xticks=[], yticks=[])
figure.savefig("radiance_field.png")
