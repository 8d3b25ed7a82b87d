//! Decoding, encoding and downscaling.

use hashfield::{ColorSpace, FloatPicture, Picture};
use image::{DynamicImage, GrayImage};

use crate::fixtures::*;
use crate::support::{Outcome, close};

trials![
    every_depth_and_layout_decodes_alike,
    files_keep_what_is_saved,
    exr_holds_premultiplied_linear_light,
    exif_turns_a_lone_picture_upright,
    downscaling_weights_colors_by_alpha,
    impossible_pictures_are_refused,
];

fn every_depth_and_layout_decodes_alike() -> Outcome {
    let folder = Folder::new();
    let grey = DynamicImage::from(GrayImage::from_fn(16, 16, |x, y| [(16 * y + x) as u8].into()));
    let expected = painted([16, 16], |x, y| [1, 1, 1, 0].map(|on| if on == 1 { (16 * y + x) as u8 } else { 255 }));
    let layouts: [DynamicImage; 6] = [
        grey.to_luma16().into(),
        grey.to_luma_alpha8().into(),
        grey.to_rgb8().into(),
        grey.to_rgb16().into(),
        grey.to_rgba16().into(),
        grey,
    ];
    for layout in layouts {
        layout.save(folder.path("a.png"))?;
        assert_eq!(Picture::open(folder.path("a.png"))?, expected);
        let float = FloatPicture::open(folder.path("a.png"))?;
        assert_eq!(float.channels(), usize::from(layout.color().channel_count()));
        assert_eq!(float.to_picture(), expected);
    }
    Ok(())
}

fn files_keep_what_is_saved() -> Outcome {
    let folder = Folder::new();
    let picture = painted([16, 15], |x, y| [(16 * y + x) as u8, 3, 250, (17 * y + x + 1) as u8]);
    for name in ["a.png", "a.EXR"] {
        picture.save(folder.path(name))?;
        assert_eq!(Picture::open(folder.path(name))?, picture);
        picture.to_float().save(folder.path(name))?;
        assert_eq!(Picture::open(folder.path(name))?, picture);
    }
    let depth = FloatPicture::new([3, 1], 1, ColorSpace::Data, vec![0.001, 0.5, 1234.5])?;
    for (name, expected, tolerance) in [("d.exr", [0.001f32, 0.5, 1234.5], 0.0), ("d.png", [0.001, 0.5, 1.0], 1e-5)] {
        depth.save(folder.path(name))?;
        close(name, FloatPicture::open(folder.path(name))?.values(), &expected, tolerance, 0.0)?;
    }
    Ok(())
}

fn exr_holds_premultiplied_linear_light() -> Outcome {
    let folder = Folder::new();
    plain([1, 1], [255, 188, 0, 51]).save(folder.path("a.exr"))?;
    let stored = image::open(folder.path("a.exr"))?.into_rgba32f().into_raw();
    close("a.exr", &stored, &[0.2, 0.2 * 0.5029, 0.0, 0.2], 1e-4, 0.0)
}

fn exif_turns_a_lone_picture_upright() -> Outcome {
    let folder = Folder::new();
    let picture = painted([16, 8], |x, _| if x < 8 { [255; 4] } else { [0, 0, 0, 255] });
    let upright = Picture::open(folder.write("a.jpg", jpeg(&picture, 8)))?;
    assert_eq!(upright.size(), [8, 16]);
    assert!(upright.pixels()[0][0] < 5 && upright.pixels()[127][0] > 250);
    Ok(())
}

fn downscaling_weights_colors_by_alpha() -> Outcome {
    let (red, blue, clear, cut) = ([200, 0, 0, 255], [0, 0, 100, 85], [9, 255, 9, 0], [255; 4]);
    let pixels = [[red, clear, clear, clear, cut], [clear, blue, clear, clear, cut], [cut; 5]];
    let mask = (0..15).map(|i| i != 8 && i != 10).collect();
    let small = Picture::new([5, 3], pixels.concat())?.with_mask(mask)?.downscaled(2)?;
    assert_eq!((small.size(), small.pixels()), ([2, 1], &[[150, 0, 25, 85], [0; 4]][..]));
    assert_eq!(small.mask(), Some(&[true, false][..]));
    Ok(())
}

fn impossible_pictures_are_refused() -> Outcome {
    let folder = Folder::new();
    assert_refused(Picture::new([2, 2], vec![[0; 4]; 3]), &["4 pixels, not 3"]);
    assert_refused(FloatPicture::new([1, 1], 5, ColorSpace::Data, vec![0.0; 5]), &["not 5"]);
    assert_refused(plain(SIZE, [0; 4]).save(folder.path("a.gif")), &["a.gif", ".png or .exr"]);
    assert_refused(Picture::open(folder.write("a.png", "")), &["a.png", "empty"]);
    assert_refused(Picture::open(folder.write("a.png", "GIF89a")), &["Gif", "convert"]);

    let mut bytes = jpeg(&plain(SIZE, [255; 4]), 1);
    let frame = bytes.windows(2).position(|marker| marker == [0xff, 0xc0]).unwrap();
    bytes[frame + 5..frame + 9].copy_from_slice(&[0x3e, 0x80, 0x3e, 0x80]);
    assert_refused(Picture::open(folder.write("a.jpg", bytes)), &["cannot hold the 16000×16000"]);
    Ok(())
}
