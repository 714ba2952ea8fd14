//! The size of the images in a request.

use std::io::Cursor;

use base64::{Engine, prelude::BASE64_STANDARD};
use image::{ImageFormat, Luma, Rgb};

use crate::rig::*;

fn view(name: &str) -> Answer {
    Answer::call("view_image", json!({"image_path": format!("{UPLOADS}/pictures/{name}")}))
}

fn png(image: impl Into<image::DynamicImage>) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, ImageFormat::Png).unwrap();
    bytes.into_inner()
}

fn images_in(request: &Seen) -> Vec<Vec<u8>> {
    let parts = request.messages().iter().filter_map(|message| message["content"].as_array()).flatten();
    let urls = parts.filter_map(|part| part["image_url"]["url"].as_str());
    urls.map(|url| BASE64_STANDARD.decode(url.split_once(',').unwrap().1).unwrap()).collect()
}

#[test]
fn a_large_image_is_shown_scaled_down_and_its_file_stays() {
    let rig = Rig::playing(vec![view("wide.png"), bash(format!("wc -c < {UPLOADS}/pictures/wide.png"))]);
    let (rig, wide) =
        (rig.with_model("supports_vision", json!(true)), png(image::GrayImage::from_pixel(9000, 900, Luma([7]))));
    rig.put("pictures/wide.png", &wide);
    let results = rig.run(&["--file", "pictures"]);
    assert_has(&results[0], "(9000x900, shown smaller");
    assert_eq!(results[1], format!("{}\n", wide.len()));
    let shown = image::load_from_memory(&images_in(&rig.last_request())[0]).unwrap();
    assert_eq!((shown.width(), shown.height()), (2000, 200));
}

#[test]
fn the_oldest_images_leave_a_request_that_has_too_many_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = png(image::RgbImage::from_fn(560, 560, |_, _| Rgb([(); 3].map(|()| random.u8(..)))));
    let names: Vec<String> = (0..16).map(|number| format!("{number}.png")).collect();
    let rig = Rig::playing(names.iter().map(|name| view(name)).collect());
    let rig = rig.with_model("supports_vision", json!(true)).with_model("context_window", json!(1_000_000));
    names.iter().for_each(|name| rig.put(&format!("pictures/{name}"), &noise));
    rig.run(&["--file", "pictures"]);

    let bytes = |request: &Seen| images_in(request).iter().map(Vec::len).sum::<usize>();
    assert!(16 * noise.len() > 12_000_000 && rig.model.turns().iter().all(|request| bytes(request) <= 12_000_000));
    assert_eq!(rig.events("compacted").len(), 1);
    assert_has(&rig.last_request().text(), "An image was removed here");
}
